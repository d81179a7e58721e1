// Stands in for a trainer with a data loader: its worker must outlive the signal that it gets.
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t signals;

static void count(int number) {
    signals++;
}

// As torchrun does, it passes the signal on to its rank's whole process group.
static int launch(void) {
    pid_t rank = fork();
    if (!rank) {
        setsid();
        execl("./trainer", "./trainer", NULL);
    }
    signal(SIGTERM, count);
    while (!signals) usleep(10000);
    kill(-rank, SIGTERM);
    return waitpid(rank, NULL, 0) != rank;
}

int main(int words, char **word) {
    if (words > 1) return launch();
    pid_t worker = fork();
    if (!worker) {
        for (;;) pause();
    }
    signal(SIGTERM, count);
    signal(SIGINT, count);
    setbuf(stdout, NULL);
    puts("training");
    while (!signals) usleep(10000);
    puts("saving");
    // Long enough for whoever stops it to look several times for more to signal.
    for (int step = 0; step < 30; step++) usleep(10000);
    if (signals == 1 && waitpid(worker, NULL, WNOHANG) == 0) puts("saved");
    return 0;
}
