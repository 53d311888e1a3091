"""The network that dcam trains, its backbones and heads, the photo meter, and the model folder."""
