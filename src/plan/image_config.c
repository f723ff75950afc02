#include "plan/image_config.h"

#include <float.h>
#include <math.h>

#include "families/config.h"

#define PLACEHOLDER_KEY "media_placeholder_token_id"

/* Far above any published tower's, and low enough that no product of sizes overflows. */
enum {
    MAX_PATCH = 64,
    MAX_SIDE = 2048,
    MAX_TABLE_SIDE = 1024,
    MAX_WIDTH = WEIR_MAX_COLS / WEIR_MERGED,
};

typedef void file_reader(weir_config file, weir_vision_config *config);

static weir_status read_file(const weir_description *d, const char *name, file_reader *read,
                             weir_vision_config *config, weir_error *err)
{
    weir_buffer text = {0};
    weir_json_document *document = NULL;
    weir_status st = weir_folder_read(d->folder, name, &text, err);
    if (!st) {
        /* Only for its status, in which the first bad value sticks. */
        weir_blueprint faults = {.vocab_size = d->blueprint.vocab_size, .err = err};
        faults.status = weir_json_parse_file(text.data, text.length, &document, err);
        if (!faults.status) read((weir_config){weir_json_root(document), &faults}, config);
        if ((st = faults.status)) weir_error_prefix(err, "%s/%s", d->folder->path, name);
    }
    weir_json_free(document);
    weir_buffer_free(&text);
    return st;
}

static void read_placeholder(weir_config file, weir_vision_config *v)
{
    const uint32_t last_id = file.blueprint->vocab_size - 1;
    v->placeholder_id = weir_config_has(file, PLACEHOLDER_KEY)
                            ? (int32_t)weir_config_count(file, PLACEHOLDER_KEY, 0, last_id)
                            : -1;
}

/* The size is a number in one file, and a pair in the other. */
static void check_merge(weir_config c)
{
    const weir_json *value = weir_json_get(c.object, "merge_kernel_size");
    const bool is_pair = weir_json_is(value, WEIR_JSON_ARRAY) && value->length == 2;
    for (int i = 0; value && i < 2; i++) {
        uint64_t side;
        if (!weir_json_uint(is_pair ? &value->items[i] : value, &side) || side != WEIR_MERGE)
            weir_config_refuse(c, "merge_kernel_size", "weir merges only 2 by 2 patches");
    }
}

static void check_maths(weir_config c)
{
    weir_config_choice(c, "activation_func", "gelu_pytorch_tanh");
    weir_config_choice(c, "merge_type", "sd2_tpool");
    weir_config_choice(c, "mlp_type", "mlp2");
    weir_config_choice(c, "mm_projector_type", "patchmergerv2");
    weir_config_choice(c, "norm_type", "rmsnorm");
    weir_config_choice(c, "pos_emb_interpolation_mode", "bilinear");
    weir_config_choice(c, "pos_emb_type", "divided_fixed");
    weir_config_choice(c, "projector_hidden_act", "gelu");
    weir_config_forbid(c, "attn_bias");
    weir_config_forbid(c, "linear_bias");
    weir_config_forbid(c, "patch_embed_proj_bias");
    check_merge(c);
}

/* Leaves `n_blocks` at 0 if there is no tower. */
static void read_tower(weir_config file, weir_vision_config *v)
{
    const weir_config c = weir_config_child(file, "vision_config");
    if (!c.object) return;
    read_placeholder(file, v);
    if (v->placeholder_id < 0) weir_config_refuse(file, PLACEHOLDER_KEY, "images need it");
    check_maths(c);
    v->patch = weir_config_count(c, "patch_size", WEIR_REQUIRED, MAX_PATCH);
    v->n_blocks = weir_config_count(c, "vt_num_hidden_layers", WEIR_REQUIRED, WEIR_MAX_LAYERS);
    v->width = weir_config_count(c, "vt_hidden_size", WEIR_REQUIRED, MAX_WIDTH);
    v->hidden_width = weir_config_count(c, "vt_intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    v->n_heads = weir_config_count(c, "vt_num_attention_heads", WEIR_REQUIRED, WEIR_MAX_HEADS);
    const uint32_t all_heads = weir_config_count(c, "qkv_hidden_size", v->width, MAX_WIDTH);
    v->head_width = all_heads / v->n_heads;
    if (all_heads % (4 * v->n_heads))
        weir_config_refuse(c, "qkv_hidden_size", "each head needs a multiple of 4 values");
    v->table_rows = weir_config_count(c, "init_pos_emb_height", WEIR_REQUIRED, MAX_TABLE_SIDE);
    v->table_cols = weir_config_count(c, "init_pos_emb_width", WEIR_REQUIRED, MAX_TABLE_SIDE);
    v->projector_epsilon = weir_config_positive(c, "projector_ln_eps", 1e-5F);
}

static void read_colours(weir_config c, const char *key, bool divides, float *colours)
{
    const weir_json *list = weir_json_get(c.object, key);
    const bool has_three = weir_json_is(list, WEIR_JSON_ARRAY) && list->length == WEIR_COLOURS;
    for (int i = 0; i < WEIR_COLOURS; i++) {
        double number;
        if (has_three && weir_json_double(&list->items[i], &number) && fabs(number) <= FLT_MAX &&
            (!divides || number >= FLT_MIN))
            colours[i] = (float)number;
        else
            weir_config_refuse(
                c, key, divides ? "it must be three numbers above 0" : "it must be three numbers");
    }
}

static uint8_t read_shade(weir_config c, const char *key, uint8_t fallback)
{
    return weir_config_has(c, key) ? (uint8_t)weir_config_count(c, key, 0, UINT8_MAX) : fallback;
}

static void read_preprocessing(weir_config file, weir_vision_config *v)
{
    const weir_config c = weir_config_child(file, "media_proc_cfg"),
                      board = weir_config_child(c, "transparent_bg_config");
    if (weir_config_count(c, "patch_size", v->patch, MAX_PATCH) != v->patch)
        weir_config_refuse(c, "patch_size", "it must be the same as in config.json");
    check_merge(c);
    weir_config_forbid(c, "fixed_output_tokens");
    v->max_patches = weir_config_count(c, "in_patch_limit", WEIR_REQUIRED, MAX_SIDE * MAX_SIDE);
    v->max_side = weir_config_count(c, "patch_limit_on_one_side", WEIR_REQUIRED, MAX_SIDE);
    read_colours(c, "image_mean", false, v->mean);
    read_colours(c, "image_std", true, v->deviation);
    weir_config_choice(c, "transparent_bg_fill_stage", "after_resize");
    weir_config_choice(board, "pattern", "chessboard");
    v->square = weir_config_count(board, "chessboard_square_size", 8, UINT16_MAX);
    const bool starts_white = weir_config_flag(board, "chessboard_square_on_top_left", true);
    v->shades[!starts_white] = read_shade(board, "chessboard_white_value", 255);
    v->shades[starts_white] = read_shade(board, "chessboard_gray_value", 180);
}

static weir_status read_files(const weir_description *d, weir_vision_config *config,
                              weir_error *err)
{
    *config = (weir_vision_config){.text_width = d->blueprint.width};
    weir_status st = read_file(d, "config.json", read_tower, config, err);
    if (st) return st;
    if (!config->n_blocks)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "%s takes no images: it has no vision tower; use a model that has one, "
                         "such as Kimi K3",
                         d->folder->path);
    st = read_file(d, "preprocessor_config.json", read_preprocessing, config, err);
    if (st != WEIR_E_NOT_FOUND) return st;
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s takes no images: it has no preprocessor_config.json; convert a checkpoint "
                     "that has that file and the vision tower's weights",
                     d->folder->path);
}

weir_status weir_image_config_read(const weir_description *d, weir_vision_config *config,
                                   weir_error *err)
{
    const weir_status st = read_files(d, config, err);
    if (st) weir_folder_reword(d->folder, err);
    return st;
}

weir_status weir_image_placeholder(const weir_description *d, int32_t *id, weir_error *err)
{
    weir_vision_config config = {0};
    const weir_status st = read_file(d, "config.json", read_placeholder, &config, err);
    *id = config.placeholder_id;
    return st;
}
