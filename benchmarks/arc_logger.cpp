// Logs COUNT records to FILE through ARC's own logger, and prints the seconds that this took.
#include <arc/JobPerfLog.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    Arc::JobPerfLog log;
    log.SetOutput(argv[1]);
    log.SetEnabled(true);
    std::vector<std::string> jobs;
    for (int job = 0; job < std::atoi(argv[2]); job++)
        jobs.push_back("lrms=slurm;jobid=" + std::to_string(100000000000 + job));
    const std::string metric = "jobsubmissiontiming";
    const timespec start = {0, 0}, end = {0, 78000000};

    const auto began = std::chrono::steady_clock::now();
    for (const auto &job : jobs) log.Log(metric, job, start, end);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    std::printf("%.9f\n", took.count());
}
