"""The published network, HRCHY-CytoCommunity."""
