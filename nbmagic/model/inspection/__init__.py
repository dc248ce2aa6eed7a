"""What a fitted model says about itself: explanations, importances, listings and reasons."""
