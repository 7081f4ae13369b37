"""A question as it is asked, the formats of its answer, and how a reply is read and marked."""
