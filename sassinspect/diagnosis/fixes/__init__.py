"""What a user can do about a finding, and which of those things matter most."""
