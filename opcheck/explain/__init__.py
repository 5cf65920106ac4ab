"""From a finding in a report to a small script that shows it without opcheck."""
