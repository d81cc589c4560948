// Renders the blocks of blocks.py. They arrive as JSON, so no text is ever parsed as markup.
#let report = json(bytes(sys.inputs.content))

#let text-color = rgb("1f2933")
#let muted-color = rgb("5b6673")
#let border-color = rgb("dde2e8")
#let green = (foreground: rgb("0b6b4f"), background: rgb("e8f5ef"))
#let blue = (foreground: rgb("1d5a8c"), background: rgb("ebf3fa"))
#let amber = (foreground: rgb("8a5a00"), background: rgb("fdf3dc"))
#let red = (foreground: rgb("a8321a"), background: rgb("fcebe6"))
#let colors-by-status = (good: green, pass: green, neutral: blue, skip: blue, warn: amber, bad: red, fail: red)

#set document(title: report.title)
#set text(font: report.fonts, size: 8.8pt, fill: text-color, ligatures: false)
#set par(leading: 0.68em)
#set page(paper: "a4", margin: (x: 1.75cm, top: 1.7cm, bottom: 2cm), footer: context {
  set text(size: 7pt, fill: muted-color)
  [banditstats #h(1fr) #counter(page).display("1 / 1", both: true)]
})
#show heading: element => block(
  above: 2em, below: 0.9em, width: 100%, sticky: true, stroke: (bottom: 0.5pt + border-color), inset: (bottom: 5pt),
  text(size: 11.5pt, element.body),
)

// Allows line breaks inside words of `min-length` or more. Boxes add break points without adding characters.
#let break-long-words(min-length, body) = {
  let long-word = regex("\S{" + str(min-length) + ",}")
  show long-word: word => word.text.clusters().chunks(4).map(chunk => box(chunk.join())).join()
  body
}

#let render-note(body) = text(size: 7.5pt, fill: muted-color, break-long-words(60, body))

#let choose-row-stroke(_, row-index) = (
  bottom: if row-index == 0 { 0.6pt + muted-color } else { 0.4pt + border-color },
)

#let render-finding(finding) = {
  let colors = colors-by-status.at(finding.tone)
  block(
    width: 100%, fill: colors.background, stroke: (left: 3.5pt + colors.foreground),
    inset: (x: 13pt, y: 11pt), above: 1.4em, below: 1.5em,
    {
      let label = text(size: 7.5pt, weight: "bold", fill: colors.foreground, tracking: 0.6pt, upper(finding.label))
      block(below: 0.9em, label)
      text(size: 10.3pt, break-long-words(50, finding.text))
    },
  )
}

#let render-badge(status, label) = if status != "" {
  let colors = colors-by-status.at(status)
  box(
    fill: colors.background, inset: (x: 3.5pt), outset: (y: 2.5pt), radius: 2pt,
    text(size: 6.8pt, weight: "bold", fill: colors.foreground, upper(label)),
  )
  h(5pt)
}

#let render-facts(facts) = {
  let render-row((name, status, value)) = (strong(name), render-badge(status, status) + break-long-words(66, value))
  block(above: 1.2em, below: 1.4em, breakable: facts.rows.len() > 4, grid(
    columns: (2.1cm, 1fr), row-gutter: 0.95em, ..facts.rows.map(render-row).flatten(),
  ))
}

#let render-tiles(tiles) = block(above: 1.3em, below: 1.5em, grid(
  columns: tiles.map(_ => auto), column-gutter: 1fr, row-gutter: 0.6em,
  ..tiles.map(((value, _)) => text(size: 10pt, weight: "bold", value)),
  ..tiles.map(((_, caption)) => text(size: 7.5pt, fill: muted-color, break-long-words(24, caption))),
))

#let render-interval-bar(positions, color) = box(width: 100%, height: 16pt, {
  place(left, dx: 50%, line(angle: 90deg, length: 16pt, stroke: 0.5pt + muted-color))
  if positions != none {
    let (low, estimate, high) = positions.map(position => position * 100%)
    place(left + horizon, dx: low, rect(width: high - low, height: 5pt, radius: 2.5pt, fill: color.transparentize(55%)))
    place(left + horizon, dx: estimate - 3.6pt, circle(radius: 3.6pt, fill: color))
  }
})

#let render-scorecard-row(row, has-guardrails) = {
  let color = if row.tone == "neutral" { muted-color } else { colors-by-status.at(row.tone).foreground }
  let add-caption(body, caption) = stack(
    spacing: 4pt, body, text(size: 7pt, fill: muted-color, break-long-words(20, caption)),
  )
  (
    add-caption(strong(break-long-words(20, row.metric)), row.caption),
    row.control,
    row.variant,
    add-caption(text(fill: color, weight: "bold", row.lift), row.interval),
    render-interval-bar(row.bar, color),
  )
  if has-guardrails { (render-badge(row.mark, row.guardrail),) }
}

#let render-scorecard(scorecard) = block(above: 1.2em, below: 1.4em, {
  let header = ("Metric and variant", "Control", "Variant", "Lift", "") + if scorecard.has_guardrails { ("Guardrail",) }
  let left-insets = (0pt, 3pt, 3pt, 3pt, 12pt, 3pt)
  let render-section(section) = {
    if section.title != "" {
      let title = text(size: 6.8pt, fill: muted-color, weight: "bold", tracking: 0.5pt, upper(section.title))
      (table.cell(colspan: header.len(), inset: (top: 8pt, bottom: 3pt), title),)
    }
    section.rows.map(row => render-scorecard-row(row, scorecard.has_guardrails))
  }
  let (name-width, bar-width) = if scorecard.has_long_names { (7.4fr, 2.8fr) } else { (3.2fr, 4.2fr) }
  set text(size: 8.2pt)
  table(
    columns: (name-width, 1.5fr, 1.5fr, 3fr, bar-width) + if scorecard.has_guardrails { (3fr,) },
    align: (column-index, row-index) => {
      (if column-index == 0 { left } else { right }) + (if row-index == 0 { bottom } else { horizon })
    },
    inset: (column-index, _) => (left: left-insets.at(column-index), right: 0pt, y: 4.5pt),
    stroke: choose-row-stroke,
    table.header(..header.map(cell => text(size: 7.3pt, fill: muted-color, weight: "bold", cell))),
    ..scorecard.sections.map(render-section).flatten(),
  )
  block(above: 0.8em, render-note(scorecard.note))
})

#let render-table(data, is-sticky) = {
  let is-short = data.rows.len() <= 6
  let has-many-columns = data.header.len() > 6
  let is-text(column-index) = column-index in data.text_columns
  // A column's width is proportional to its longest cell. With many columns, headers may wrap.
  let measure-column(column-index) = {
    let header = data.header.at(column-index)
    let header-lines = if has-many-columns and header.len() > 8 { header.split(" ") } else { (header,) }
    let length = calc.max(
      ..header-lines.map(header-line => 1.15 * header-line.clusters().len()),
      ..data.rows.map(row => row.at(column-index).clusters().len()),
    )
    if is-text(column-index) { length = calc.min(length, if has-many-columns { 27 } else { 42 }) }
    (length + 2.5) * 1fr
  }
  let render-cell((column-index, cell)) = if is-text(column-index) { break-long-words(20, cell) } else { cell }
  block(sticky: is-sticky and is-short, above: 1.7em, below: 1.3em, breakable: not is-short, {
    block(sticky: true, below: 0.6em, strong(break-long-words(60, data.title)))
    set text(size: if has-many-columns { 7.3pt } else { 8pt })
    table(
      columns: range(data.header.len()).map(measure-column),
      align: (column-index, row-index) => {
        (if is-text(column-index) { left } else { right }) + (if row-index == 0 { bottom } else { top })
      },
      inset: (column-index, _) => (
        left: if column-index == 0 { 0pt } else if is-text(column-index) { 8pt } else { 2pt }, right: 0pt, y: 4.2pt,
      ),
      stroke: choose-row-stroke,
      table.header(..data.header.map(cell => text(fill: muted-color, weight: "bold", cell))),
      ..data.rows.map(row => row.enumerate().map(render-cell)).flatten(),
    )
    if data.note != "" { block(above: 0.8em, render-note(data.note)) }
  })
}

#let render-figure(data, is-sticky) = block(sticky: is-sticky, breakable: false, above: 1.3em, below: 1.4em, {
  image(bytes(data.wide), format: "svg", width: 100%, alt: data.caption)
  block(above: 0.5em, render-note(data.caption))
})

#let render-code(source) = block(
  sticky: true, breakable: source.len() > 4000, width: 100%, fill: rgb("f3f5f7"), inset: 8pt, radius: 2pt,
  text(font: ("DejaVu Sans Mono", ..report.fonts), size: 7.3pt, break-long-words(80, source)),
)

#let render-heading(data) = {
  // Page 1 holds only the conclusion, unless that has already overflowed it.
  if data.new_page { context if here().page() == 1 { colbreak(weak: true) } }
  heading(break-long-words(50, data.text))
}

// After page 1, the last figure or table stays with the closing section, which would not fill a page.
#let exhibit-indices = range(report.blocks.len()).filter(index => report.blocks.at(index).kind in ("figure", "table"))
#let is-closing-short = report.blocks.all(data => data.kind != "code" or data.text.len() < 1200)
#let render-exhibit(index, render) = {
  let data = report.blocks.at(index)
  if index == exhibit-indices.last() and is-closing-short { context render(data, here().page() > 1) }
  else { render(data, false) }
}

#block(below: 0.9em, text(size: 16pt, weight: "bold", break-long-words(34, report.title)))
#render-note(report.subtitle)

#for (index, data) in report.blocks.enumerate() {
  if data.kind == "finding" { render-finding(data) }
  else if data.kind == "heading" { render-heading(data) }
  else if data.kind == "tiles" { render-tiles(data.tiles) }
  else if data.kind == "scorecard" { render-scorecard(data) }
  // A paragraph is sticky, so that no page is nearly empty.
  else if data.kind == "paragraph" { block(sticky: true, break-long-words(60, data.text)) }
  else if data.kind == "code" { render-code(data.text) }
  else if data.kind == "facts" { render-facts(data) }
  else if data.kind == "table" { render-exhibit(index, render-table) }
  else if data.kind == "figure" { render-exhibit(index, render-figure) }
  else { panic("unknown block kind: " + data.kind) }
}
