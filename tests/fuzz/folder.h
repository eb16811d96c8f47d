/* The fuzzer's own folder, which has its socket and all that a script can open. */
#pragma once

/* Makes it, with /rows.npy, /rows.npy.gz and /pictures, in which one file of six is cut short. */
const char *folder_create(void);

void folder_remove(void);
