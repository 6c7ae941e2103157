libgauge.a: gauge.o banner.o
	ar rcsD $@ $^

banner.o: CPPFLAGS += -DBUILDER=\"$(shell uname -n)\"
