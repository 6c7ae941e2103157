const char gauge_banner[] = "libgauge 2.1, built on " BUILDER;
