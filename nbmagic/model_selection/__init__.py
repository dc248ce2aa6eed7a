"""Model selection: splits, cross-validation, the leaderboard and reference models."""
