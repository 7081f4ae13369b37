"""What is kept only for old releases and workspaces. No new question is made with anything here."""
