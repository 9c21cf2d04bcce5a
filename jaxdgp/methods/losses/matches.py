"""Losses that pull matched examples together (Mahajan, Tople and Sharma, 2021)."""

import jax
import jax.numpy as jnp
from jax import Array


def match_penalty(outputs: Array, mask: Array | None = None) -> Array:
    """Squared L2 distance between matched examples, averaged over rows and pairs of domains.

    Args:
      outputs: ``[rows, domains, width]`` logits or features; the examples of a row match.
      mask: ``[rows, domains]``, false where a row has no example of a domain.
    """
    kept = jnp.ones(outputs.shape[:2], bool) if mask is None else mask
    count = jnp.sum(kept, 1)
    outputs = jnp.where(kept[..., None], outputs, 0.0)
    centre = jnp.sum(outputs, 1, keepdims=True) / jnp.maximum(count, 1)[:, None, None]
    # Over the pairs of n points, squared distances sum to n times those from their centre.
    spread = jnp.sum(jnp.where(kept[..., None], outputs - centre, 0.0) ** 2, (1, 2))
    return jnp.sum(count * spread) / jnp.maximum(jnp.sum(count * (count - 1) // 2), 1)


def contrastive_loss(
    features: Array, labels: Array, mask: Array | None = None, *, temperature: Array | float = 0.05
) -> Array:
    """MatchDG's contrastive loss.

    The mean, over rows and ordered pairs of domains, of ``-log(e^pos / (e^pos + sum e^neg))``.
    ``pos`` is the cosine similarity of an example and its match over the temperature, and ``neg``
    is the same for every example of another class, in any domain.

    Args:
      features: ``[rows, domains, width]``; the examples of a row match.
      labels: ``[rows, domains]`` integer classes.
      mask: ``[rows, domains]``, false where a row has no example of a domain.
      temperature: above 0.
    """
    rows, domains, width = features.shape
    kept = jnp.ones((rows, domains), bool) if mask is None else mask
    unit = features * jax.lax.rsqrt(jnp.sum(features**2, -1, keepdims=True) + 1e-12)
    flat, flat_labels = unit.reshape(-1, width), labels.reshape(-1)
    is_negative = (flat_labels[:, None] != flat_labels) & kept.reshape(-1)
    # A finite floor: with -inf, a batch of one class would have NaN gradients.
    similarity = jnp.where(is_negative, flat @ flat.T / temperature, -1e9)
    negatives = jax.nn.logsumexp(similarity, 1).reshape(rows, domains, 1)
    # Not a sum of products: for CPUs, jax 0.10 miscompiles its gradient on several devices.
    positives = jnp.einsum("rdw,rew->rde", unit, unit, precision="highest") / temperature
    is_pair = kept[:, :, None] & kept[:, None] & ~jnp.eye(domains, dtype=bool)
    losses = jnp.where(is_pair, jax.nn.softplus(negatives - positives), 0.0)
    return jnp.sum(losses) / jnp.maximum(jnp.sum(is_pair), 1)
