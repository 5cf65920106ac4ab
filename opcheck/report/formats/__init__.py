"""Reports and diffs as people and CI systems read them: terminal, HTML, Markdown, JUnit and CSV."""
