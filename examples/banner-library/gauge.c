int gauge_percent(int part, int whole) { return whole ? 100 * part / whole : 0; }
