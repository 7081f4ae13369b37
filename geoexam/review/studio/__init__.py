"""Label Studio: sending questions, and bringing verdicts back."""
