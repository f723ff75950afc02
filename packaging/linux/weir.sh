#!/bin/sh
# Starts whichever of the archive's two programs suits this system. Only the first can use a GPU.
top=$(readlink -f "$0")
top=${top%/*/*}

# SSL_CERT_FILE and REQUESTS_CA_BUNDLE go before this variable. The last file is the archive's own.
if [ -z "${CURL_CA_BUNDLE:-}" ]; then
    for CURL_CA_BUNDLE in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \
        /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem \
        "$top/share/weir/certificates.pem"; do
        [ ! -s "$CURL_CA_BUNDLE" ] || break
    done
    export CURL_CA_BUNDLE
fi

# musl's layer of compatibility would pass the second test alone.
if { getconf GNU_LIBC_VERSION && "$top/libexec/weir-glibc" version; } >/dev/null 2>&1; then
    exec "$top/libexec/weir-glibc" "$@"
fi
# Line editing needs a locale for UTF-8, in the format of the glibc that is linked in.
export LOCPATH="$top/share/weir/locale"
exec "$top/libexec/weir-static" "$@"
