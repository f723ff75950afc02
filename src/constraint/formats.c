#include "constraint/formats.h"

#include "base/numbers.h"

#define WHOLE(pattern) "^(" pattern ")$"
#define HEX "[0-9a-fA-F]"

/* RFC 3339, without the year 0 and leap seconds, which Python cannot hold. */
#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define DATE                                                                                       \
    "(?!0000)(\\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|"              \
    "(0[13578]|1[02])-31)|(\\d\\d" FOURTH "|" FOURTH "00)-02-29)"
#define MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define SECOND ":[0-5]\\d(\\.\\d{1,9})?"
#define ZONE "(Z|[+-]" MINUTE ")"
/* Six digits keep each part within what pydantic adds up. */
#define SPAN(digits)                                                                               \
    "P(" digits "W|(?!$)(" digits "Y)?(" digits "M)?(" digits "D)?"                                \
    "(T(?!$)(" digits "H)?(" digits "M)?(" digits "S)?)?)"

#define UUID(version, variant)                                                                     \
    WHOLE(HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}")
#define UUID_OF(version)                                                                           \
    {                                                                                              \
        .name = "uuid" version, .usual = UUID(version, "[89abAB]")                                 \
    }

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 "(" OCTET "\\.){3}" OCTET
#define GROUP HEX "{1,4}"
/* Up to seven groups around "::", or eight without it. */
#define IPV6                                                                                       \
    "(" GROUP ":){7}" GROUP "|(?!(:*[^:]+(?![^:])){8})"                                            \
    "(" GROUP "(:" GROUP ")*)?::(" GROUP "(:" GROUP ")*)?|::[fF]{4}:" IPV4

/* Two hyphens in a row may mark Punycode, and a last label that starts with a digit an address. */
#define LABEL "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*"
#define SHORT "(?=[^.]{1,63}(\\.|$))"
#define LAST_LABEL "(?=[a-zA-Z])" LABEL
#define HOSTNAME WHOLE("(" SHORT LABEL "\\.)*" SHORT LAST_LABEL)
#define ANY_LABEL SHORT "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*"
#define ANY_HOSTNAME WHOLE("(" ANY_LABEL "\\.)*" ANY_LABEL)

/* pydantic refuses the top-level domains that are set aside. */
#define ATOM "[a-zA-Z0-9_%+'-]+"
#define EMAIL                                                                                      \
    "(?=[^@]{1,64}@)" ATOM "(\\." ATOM ")*@(" SHORT LABEL "\\.)+"                                  \
    "(?!(?i:arpa|invalid|local|localhost|onion|test)(?![a-zA-Z]))[a-zA-Z]{2,24}"
#define ANY_ATOM "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
#define ANY_EMAIL WHOLE(ANY_ATOM "(\\." ANY_ATOM ")*@" LABEL "(\\." LABEL ")*")

/* RFC 3986. The usual ones also parse as WHATWG URLs. */
#define OF(more) "([a-zA-Z0-9._~!$&'()*+,;=" more "-]|%" HEX HEX ")"
#define PATH "(/" OF(":@/") "*)?"
#define TAIL "(\\?" OF(":@/?") "*)?(#" OF(":@/?") "*)?"
#define PORT "(:([1-9]\\d{0,3}|[1-5]\\d{4}|6[0-4]\\d{3}|65[0-4]\\d\\d|655[0-2]\\d|6553[0-5]))?"
#define SERVER "://(" OF(":") "+@)?((" LABEL "\\.)*" LAST_LABEL "|" IPV4 ")" PORT PATH TAIL
#define WEB_SERVER "://((" LABEL "\\.)*" LAST_LABEL "|" IPV4 ")" PORT PATH TAIL
#define FILE_URI "file://(" LAST_LABEL ")?/" OF(":@/") "*"
#define NAME_URI "(mailto|urn|tel|data):" OF(":@") OF(":@/") "*" TAIL
#define URI                                                                                        \
    "https?" WEB_SERVER "|(?!(https?|file):)[a-z][a-z0-9+]{1,19}" SERVER "|" FILE_URI "|" NAME_URI
#define AUTHORITY "//(" OF(":") "*@)?(" OF("") "*|\\[::1\\])(:\\d*)?" PATH
#define ANY_URI "[a-zA-Z][a-zA-Z0-9+.-]*:(" AUTHORITY "|(?!//)" OF(":@/") "*)" TAIL
#define REFERENCE WHOLE(ANY_URI "|(" AUTHORITY "|(?!//)" OF("@") "*" PATH ")" TAIL)
#define HAS_SCHEME "^[a-zA-Z][a-zA-Z0-9+.-]*:"

#define POINTER "(/([^~/]|~[01])*)*"
#define BASE64(signs)                                                                              \
    WHOLE("([a-zA-Z0-9" signs "]{4})*([a-zA-Z0-9" signs "]{2}(==|[a-zA-Z0-9" signs "]=))?")
/* Characters, escapes and classes, with counts, and groups of those. */
#define REGEX_ATOM                                                                                 \
    "[^\\\\^$.|?*+()[\\]{}]|\\.|\\\\[dDsSwWnrt\\\\^$.|?*+()[\\]{}/]|"                              \
    "\\[\\^?(a-z|A-Z|0-9|a-f|A-F|1-9|\\\\[dsw.]|[a-zA-Z0-9 _.,:;@%+/=!?*#])+-?\\]"
#define REGEX(atom) "((" atom ")([*+?]\\??|\\{\\d\\d?,?\\}|\\{[01],[1-9]\\d?\\})?|[|^$]|\\\\b)*"

static const weir_string_format formats[] = {
    {"date", WHOLE(DATE), NULL, "^\\d{4}-\\d\\d-\\d\\d$", 0},
    /* zod's times have no zone, and a pattern that says so. */
    {"time", WHOLE(MINUTE SECOND ZONE), WHOLE(MINUTE "(" SECOND ")?" ZONE "?"), "^\\d\\d:", 0},
    {"date-time", WHOLE(DATE "T" MINUTE SECOND ZONE), WHOLE("(?i)" DATE "T" MINUTE SECOND ZONE),
     "^\\d{4}-\\d\\d-\\d\\d[tT ]", 0},
    {"duration", WHOLE(SPAN("\\d{1,6}")), WHOLE(SPAN("\\d+")), "^[+-]?[pP]", 0},
    {"email", WHOLE(EMAIL), ANY_EMAIL, "@", 254},
    {"idn-email", WHOLE(EMAIL), ANY_EMAIL, "@", 254},
    {"uuid", UUID(HEX, HEX), NULL, "^(urn:uuid:)?" HEX "{8}-", 0},
    {"hostname", HOSTNAME, ANY_HOSTNAME, "^[^:/@ ]*$", 253},
    {"idn-hostname", HOSTNAME, NULL, "^[^:/@ ]*$", 253},
    {"ipv4", WHOLE(IPV4), NULL, "^\\d+(\\.\\d+){3}$", 0},
    {"ipv6", WHOLE(IPV6), NULL, "^[0-9a-fA-F]*:[0-9a-fA-F:.]+(%|$)", 0},
    {"uri", WHOLE(URI), WHOLE(ANY_URI), HAS_SCHEME, 0},
    {"iri", WHOLE(URI), WHOLE(ANY_URI), HAS_SCHEME, 0},
    {.name = "uri-reference", .usual = REFERENCE},
    {.name = "iri-reference", .usual = REFERENCE},
    {.name = "uri-template",
     .usual =
         WHOLE("([a-zA-Z0-9._~!$&()*+,;=:@/?#-]|\\{[+#./;?&]?[a-zA-Z]\\w*(,[a-zA-Z]\\w*)*\\})*")},
    {.name = "json-pointer", .usual = WHOLE(POINTER), .superset = "^(/|$)"},
    {.name = "relative-json-pointer", .usual = WHOLE("(0|[1-9]{1,9})(#|" POINTER ")")},
    {.name = "regex", .usual = WHOLE(REGEX(REGEX_ATOM "|\\((\\?:)?" REGEX(REGEX_ATOM) "\\)"))},
    /* pydantic's and zod's own: */
    UUID_OF("1"),
    UUID_OF("3"),
    UUID_OF("4"),
    UUID_OF("5"),
    UUID_OF("6"),
    UUID_OF("7"),
    UUID_OF("8"),
    {.name = "ipvanyaddress", .usual = WHOLE(IPV4 "|" IPV6)},
    {.name = "base64", .usual = BASE64("+/")},
};

const weir_string_format *weir_string_format_of(const weir_json *name, uint32_t most)
{
    /* That length is all that tells pydantic's HttpUrl from its other URLs. */
    static const weir_string_format http_url = {"uri", WHOLE("https?" WEB_SERVER), WHOLE(ANY_URI),
                                                HAS_SCHEME, 0};
    if (most == 2083 && weir_json_equals(name, "uri")) return &http_url;
    for (size_t i = 0; name && i < WEIR_COUNT(formats); i++)
        if (weir_json_equals(name, formats[i].name)) return &formats[i];
    return NULL;
}
