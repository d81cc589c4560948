"""What is measured. Each kind of metric is one file."""
