/* What a build without the hub's libraries says in their place. */
#include "common/messages.h"
#include "download.h"

#ifndef WEIR_HAVE_HUB
static weir_status refuse(weir_error *err)
{
    return fail(
        err, WEIR_E_UNSUPPORTED,
        "this weir was built without libcurl, Jansson and Nettle, which downloads need. "
        "Run 'make features', or install libcurl4-openssl-dev, libjansson-dev and nettle-dev "
        "(Fedora: libcurl-devel, jansson-devel, nettle-devel; Arch and Homebrew: curl, "
        "jansson, nettle), then 'make'");
}

weir_status hub_pull(const cli_args *args, const pull_options *options, pull_result *result,
                     weir_error *err)
{
    (void)args, (void)options, (void)result;
    return refuse(err);
}

weir_status hub_preview(const cli_args *args, const pull_options *options, weir_error *err)
{
    (void)args, (void)options;
    return refuse(err);
}

weir_status hub_fetch_config(const char *id, path_text *folder, weir_error *err)
{
    (void)id, (void)folder;
    return refuse(err);
}
#endif
