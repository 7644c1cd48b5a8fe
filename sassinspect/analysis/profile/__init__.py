"""What a profile measured, and what that proves."""
