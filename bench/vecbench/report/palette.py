"""The colour of each activity, in flame graphs and charts alike. It needs no matplotlib."""

from vecbench.model.records import Activity

COLOURS = {
    Activity.ENV_STEP: "#009E73",
    Activity.RESET: "#F0E442",
    Activity.SERIALISING: "#D55E00",
    Activity.TRANSPORT: "#E69F00",
    Activity.BATCHING: "#56B4E9",
    Activity.WAITING: "#D9D9D9",
    Activity.IMPORTS: "#CC79A7",
    Activity.OTHER: "#999999",
}
