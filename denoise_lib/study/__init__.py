"""The study: what notebooks call, and what runs notebooks."""
