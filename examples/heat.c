/* Heat spreading along a rod, with job monitoring.
 *
 *     perflog job c-source jobmon
 *     cc -Ijobmon heat.c jobmon/jobmon.c -pthread -o heat
 *     PERFLOG_JOBID=1 ./heat && perflog job show --jobid 1
 */
#include <stdio.h>

#include "jobmon.h"

enum { CELLS = 1000, STEPS = 20000 };

int main(void)
{
    static double rod[CELLS] = {100};
    const double diffusivity = 0.25;
    jobmon *job;
    jobmon_status status;

    jobmon_open(&job, NULL, NULL);
    jobmon_config_int(job, "mesh", "cells", CELLS);
    jobmon_config_float(job, "solver", "diffusivity", diffusivity);
    jobmon_capture_env(job);

    for (int step = 1; step <= STEPS; step++) {
        double left = rod[0];
        for (int i = 1; i < CELLS - 1; i++) {
            double here = rod[i];
            rod[i] += diffusivity * (left - 2 * here + rod[i + 1]);
            left = here;
        }
        jobmon_progress(job, "timestep", step);
    }

    printf("cell 100 reached %.1f degrees\n", rod[100]);
    if ((status = jobmon_close(job)) != JOBMON_OK)
        fprintf(stderr, "job monitoring: %s\n", jobmon_strerror(status));
    return 0;
}
