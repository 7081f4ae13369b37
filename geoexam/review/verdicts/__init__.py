"""What reviewers decided, and what follows from it for a release. Talking to Label Studio is in `review`."""
