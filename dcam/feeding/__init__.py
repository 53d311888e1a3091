"""Finding out how a user's model is fed. The result is a `dcam.data.feeding.Feeding`."""
