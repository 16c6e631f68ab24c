"""What the two papers report, in per cent. A row of CriticAttack's follows the order of TASKS."""

TASKS = ("MultiRoom-N2-S4", "DoorKey-8x8", "LavaCrossingS9N2", "FourRooms")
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
    ("gae", "MultiRoom-N2-S4"): (53.7, 64.4, 8.4),
    ("gae", "DoorKey-8x8"): (51.5, 60.8, 7.2),
    ("gae", "LavaCrossingS9N2"): (55.9, 65.7, 9.7),
    ("gae", "FourRooms"): (52.6, 62.5, 8.1),
    ("td", "MultiRoom-N2-S4"): (55.6, 62.4, 8.9),
    ("n-step", "LavaCrossingS9N2"): (58.1, 64.1, 11.9),
}
# TrajDeleter's slides: Remain and Unlearning for each of SLIDE_METHODS, as means over six algorithms.
SLIDE_METHODS = ("retrain", "fine-tune", "random-reward", "trajdeleter")
SLIDES = {
    "Hopper": ((78.8, 1.6), (79.7, 74.4), (80.3, 61.4), (79.1, 6.8)),
    "HalfCheetah": ((75.3, 0.0), (78.1, 52.8), (77.8, 36.6), (76.6, 0.3)),
    "Walker2d": ((81.0, 1.5), (81.8, 62.4), (81.4, 49.2), (81.9, 10.3)),
}
