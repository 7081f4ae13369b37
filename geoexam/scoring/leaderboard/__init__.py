"""`leaderboard`: many models compared, what their replies say of the exam, and the files that show it."""
