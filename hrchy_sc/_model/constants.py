"""Every number of the default model that is set by hand. `benchmarks.sensitivity` moves each of them."""

# The data that a fit sees

NEAR = 7
"""Cells in the near neighbourhood: about those that a cell touches."""
WIDE = 22
"""Cells in the wide neighbourhood: those of the default graph. One *hop* averages over them."""
SHEET = 1.25
"""A type in sheets is this many times as frequent among its cells' near neighbours as among their wide ones."""
TRAINING_CELLS = 100_000
"""The most cells in the tiles that are drawn for training."""
TILE = 512
"""Cells in a training tile."""
UNUSUAL_TILES = 20
"""Tiles that join the training set because nothing in it is like them."""

# Expression

EXCERPT_CELLS = 20_000
"""The cells from which the principal components are learned."""
MOST_GENES = 2000
"""Of more genes than this, the most variable are kept."""
KNEE = 10.0
"""Values beyond this many times their gene's root mean square count by their logarithm."""
COMPONENTS = 50
"""The principal components among which programs are sought."""
MOST_PROGRAMS = 15
"""The most programs that the model reads."""
BEYOND_CHANCE = 1.5
"""Structure needs this many times the highest autocorrelation that chance gives. Further programs need half of that."""
TECHNICAL_SHIFT = 2.0
"""A batch's mean is removed from a program, up to this many times its usual size in the factors without structure."""
CELL_EVIDENCE = 0.5
"""The nats that a cell's expression counts for at most, about as a cell type does. Its errors are not independent."""
OWN_EXPRESSION = 0.2
"""The share of that which counts for the cell's own label. With all of it, the CNs would become the cell types."""
EXPRESSION_SMOOTHING = 0.5
"""The least smoothing. Transcripts spill over, so the nearest cells predict each other even without structure."""

# The scale

SIGNIFICANT = 3.0
"""Standard errors by which neighbours must be alike, for a tissue to have structure."""
HIDDEN = 0.2
"""The share of the cells whose types are hidden, to be predicted from the others."""
SMOOTH_REACH = 4.0
"""The reach, in hops, from which a tissue is smoothed in full."""
ROOMY_SECTION = 2000
"""Sections of this many spots are smoothed in full, and larger ones up to twice as much."""
REPEATS = 0.25
"""Where even the most scattered type has this excess of like neighbours, rows are taken for pieces of cells."""

# What a structure is made of

SHRINKAGE = 0.1
"""The share of the tissue's average in each structure's frequencies. It bounds what one odd cell can prove."""
BATCH_EFFECT = 0.05
"""Batches get their own versions if that explains this much more, relative to the spatial information."""
SPOT_POWER = 1.2
"""A spot of m cells weighs m to this power against its neighbours. m is measured between spots, so it is too low."""
ADAPTATION = 0.5
"""The share of a batch's own rates that is discounted. At 1 a pure tumour could pass for a tumour-rich stroma."""

# The search

PATCHES = 5000
"""The search pools the training cells into at least about this many patches."""
CENTRING = 0.8
"""The share of a batch's own composition that is removed before k-means."""
OVER_CLUSTERING = 3.0
"""The most clusters that k-means makes for each structure."""
BORDER_PRICE = 1.5
"""What a cell pays when all its neighbours lie in other structures, relative to the spatial information."""
LABEL_PRICE = 0.004
"""The nats that a cell pays for each nat of its label: about what a split gains by chance."""
LABEL_WEIGHT = 2.5
"""The weight of the neighbours' labels in the search. The network starts from it, and learns its own."""
FLOOR = 0.01
"""The support of a structure where no neighbour carries it, so that strong evidence can still start it there."""
ROUNDS = 8
"""The rounds of mean-field updates in the search. Other fixed-point iterations run a multiple of it."""
MISFITS = 0.03
"""The share of the patches, the worst explained, among which further structures are sought."""
CHARGE = 0.015
"""The share of the spatial information that a further structure must predict, when their number is chosen."""
DISTINCT = 1.5
"""A structure whose types are this many nats from every other's is not charged."""

# The tree

RARE_TYPE = 0.1
"""Types rarer than this share of the average type count for less, or a speck of one would be a compartment."""
ENRICHMENT_POWER = 0.75
"""The power of the enrichments that are compared. Lower, a missing type counts for more than a frequent one."""
SIZE_POWER = 1 / 3
"""A structure's weight in a grouping is its size to this power. Contact enters a tie to the same power."""
TIE_WEIGHT = 0.4
"""The weight of keeping ties inside groups, against 1 for the enrichment that the groups explain."""
TIE_OVERLAP = 4.0
"""The power of two structures' overlap in types, in their tie."""
SPECK = 0.1
"""A group under this share of the average group's size is allowed only where there is no other way to group."""
MARGIN = 0.05
"""By this much more groups must score better than the fewest, when the number of groups is chosen."""

# The guide

GUIDE_FREEDOM = 1000.0
"""The inverse of the penalty on the weights that extend drawn regions. Cells near each other are not independent."""

# The network

LAYERS = 4
"""The rounds of message passing."""
