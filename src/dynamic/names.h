/* Published names. They are kept by the server if one is set; otherwise on this host, and by the launcher of a job that
 * has several. */
#pragma once

int name_publish(const char *service, const char *port);
int name_unpublish(const char *service, const char *port);
int name_lookup(const char *service, char *port);

/* The service of one that this process has published, or null. */
const char *names_first_published(void);

/* When the last session ends. */
void names_withdraw_all(void);
