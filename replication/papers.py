"""What the two papers report, in per cent. A row of CriticAttack's follows the order of TASKS."""

TASKS = ("MultiRoom", "DoorKey", "LavaCrossing", "FourRooms")
ESTIMATORS = {"td": "TD", "n-step": "N-step", "gae": "GAE"}

# CriticAttack's Tables 1 and 2: accuracies.
ACCURACY = {
    ("td", "critic-lr"): (90.5, 89.2, 91.8, 93.1),
    ("td", "critic-dnn"): (95.2, 92.9, 93.8, 96.2),
    ("n-step", "critic-lr"): (89.7, 88.7, 90.6, 91.5),
    ("n-step", "critic-dnn"): (94.2, 91.4, 93.2, 94.8),
    ("gae", "critic-lr"): (89.7, 89.7, 90.2, 92.5),
    ("gae", "critic-dnn"): (95.7, 94.1, 94.2, 97.1),
    ("gae", "pan"): (82.3, 79.5, 78.4, 87.2),
    ("gae", "yang"): (93.9, 93.5, 91.6, 96.1),
}
# Its Table 3, by ε: the accuracies of critic-lr and critic-dnn, and the return.
DP_LSL = {10: (90.2, 91.1, 0.973), 1: (90.5, 90.6, 0.967), 0.1: (89.8, 91.3, 0.955)}
# Its Table 4: those two accuracies, and the loss of return.
CRITIC_DEFENSE = {
    "td": ((55.6, 62.4, 8.9), (52.1, 64.6, 6.7), (53.8, 58.1, 11.2), (56.3, 65.2, 7.5)),
    "n-step": ((56.3, 63.6, 9.9), (50.8, 59.7, 7.5), (58.1, 64.1, 11.9), (54.2, 58.4, 8.8)),
    "gae": ((53.7, 64.4, 8.4), (51.5, 60.8, 7.2), (55.9, 65.7, 9.7), (52.6, 62.5, 8.1)),
}
# TrajDeleter's slides: Remain and Unlearning after retraining, fine-tuning, random rewards and TrajDeleter.
SLIDES = {
    "Hopper": ((78.8, 1.6), (79.7, 74.4), (80.3, 61.4), (79.1, 6.8)),
    "HalfCheetah": ((75.3, 0.0), (78.1, 52.8), (77.8, 36.6), (76.6, 0.3)),
    "Walker2d": ((81.0, 1.5), (81.8, 62.4), (81.4, 49.2), (81.9, 10.3)),
}
