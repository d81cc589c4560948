"""The presentation of results: terminal and notebook output, figures and reports."""
