"""Text formats: the layout of delimited files, and the notation of numbers and dates."""
