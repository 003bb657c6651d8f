// Notes each of its starts in the file $STARTS, and runs the shared library $LIBRARY.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
	FILE *starts = fopen(getenv("STARTS"), "a");
	if (!starts) {
		perror("STARTS");
		return 1;
	}
	fputs("started\n", starts);
	fclose(starts);
	void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
	void (*serve)(void) = library ? (void (*)(void))dlsym(library, "serve") : NULL;
	if (!serve) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	serve();
	return 0;
}
