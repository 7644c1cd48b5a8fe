"""Where values come from, and what is known of them."""
