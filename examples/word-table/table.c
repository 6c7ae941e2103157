const char word_table[][12] = {
#include "words.inc"
};
