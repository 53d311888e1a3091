"""The quantity that a map explains."""

import tensorflow as tf


def predicted_or(one_hot: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """`one_hot`, with the predicted class in each row of zeros."""
    predicted = tf.one_hot(tf.argmax(logits, axis=1), tf.shape(logits)[1], dtype=logits.dtype)
    return tf.where(tf.reduce_any(one_hot > 0, axis=1, keepdims=True), one_hot, predicted)


def class_score(logits: tf.Tensor, one_hot: tf.Tensor, log_odds: bool) -> tf.Tensor:
    """(N,): the score whose gradient `score_slope` gives."""
    chosen = predicted_or(one_hot, logits)
    rivals = tf.reduce_logsumexp(tf.where(chosen > 0, logits.dtype.min, logits), axis=1) if log_odds else 0
    return tf.reduce_sum(chosen * logits, axis=1) - rivals


def score_slope(logits: tf.Tensor, one_hot: tf.Tensor, log_odds: bool) -> tf.Tensor:
    """The gradient of the explained score with respect to the logits, shaped (N, classes).

    A row of zeros in `one_hot` stands for the predicted class, so one pass both predicts and explains.

    With `log_odds` the score is `z_c - logsumexp(z_others)`. That is a monotone function of the softmax
    probability, so it gives the same scaled map, but its gradient does not vanish on a confident model.
    Otherwise the score is the logit, which is also the log-odds of a sigmoid output.
    """
    chosen = predicted_or(one_hot, logits)
    if not log_odds:
        return chosen
    return chosen - tf.nn.softmax(tf.where(chosen > 0, logits.dtype.min, logits))
