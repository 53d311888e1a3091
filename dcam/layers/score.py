"""The quantity that a map explains."""

import tensorflow as tf


def score_slope(logits: tf.Tensor, one_hot: tf.Tensor, log_odds: bool) -> tf.Tensor:
    """The gradient of the explained score with respect to the logits, shaped (N, classes).

    A row of zeros in `one_hot` stands for the predicted class, so one pass both predicts and explains.

    With `log_odds` the score is `z_c - logsumexp(z_others)`. That is a monotone function of the softmax
    probability, so it gives the same scaled map, but its gradient does not vanish on a confident model.
    Otherwise the score is the logit, which is also the log-odds of a sigmoid output.
    """
    predicted = tf.one_hot(tf.argmax(logits, axis=1), tf.shape(logits)[1], dtype=logits.dtype)
    chosen = tf.where(tf.reduce_any(one_hot > 0, axis=1, keepdims=True), one_hot, predicted)
    if not log_odds:
        return chosen
    return chosen - tf.nn.softmax(tf.where(chosen > 0, logits.dtype.min, logits))
