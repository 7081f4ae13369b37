"""What people read of a release: its card, its report and the page of a trace."""
