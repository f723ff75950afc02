/* Where things go in the user's home. Each is malloc'd; NULL without a home, or without memory. */
#ifndef WEIR_COMMON_FOLDERS_H
#define WEIR_COMMON_FOLDERS_H

char *models_folder(void);
char *usage_folder(void);

#endif
