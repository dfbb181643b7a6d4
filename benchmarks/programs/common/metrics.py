import torch


def accuracy(scores, labels):
    return (scores.argmax(dim=-1) == labels).float().mean().item()


def roc_auc(scores, labels):
    """The chance that a positive scores above a negative, with ties counted as half."""
    negatives, positives = scores[labels == 0].sort().values, scores[labels == 1]
    below = torch.searchsorted(negatives, positives)
    not_above = torch.searchsorted(negatives, positives, right=True)
    return (below + not_above).double().mean().item() / 2 / len(negatives)
