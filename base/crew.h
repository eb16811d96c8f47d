/* Shares out work that blocks, from a thread that may itself block. */
#pragma once

/*
 * Runs `work` on so many threads at once, the caller's among them, and waits for all. Each must
 * take from what is left until nothing is, since a thread that cannot be had is done without.
 */
void crew_run(unsigned threads, void *(*work)(void *context), void *context);
