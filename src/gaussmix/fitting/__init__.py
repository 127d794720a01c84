"""From a request to a fitted mixture, by EM."""
