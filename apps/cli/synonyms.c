#include "synonyms.h"

#include <string.h>

const synonym command_synonyms[] = {
    {"download get fetch", .ours = "pull"},
    {"ls models", .ours = "list"},
    {"remove delete", .ours = "rm"},
    {"show inspect", .ours = "info"},
    {"server start", .ours = "serve"},
    {"generate complete completion", .ours = "run"},
    {"cli", .ours = "chat"},
    {"quantize quantise create import", .ours = "convert"},
    {"perplexity ppl", .ours = "eval"},
    {"benchmark", .ours = "bench"},
    {0},
};

const synonym flag_synonyms[] = {
    {"n max-tokens max-new-tokens max-completion-tokens max-output-tokens n-predict num-predict "
     "predict",
     .ours = "-n"},
    {"c ctx ctx-size n-ctx num-ctx context context-size context-length max-model-len",
     .ours = "--ctx"},
    {"temp temperature", .ours = "--temp"},
    {"top-p", .ours = "--top-p"},
    {"top-k", .ours = "--top-k"},
    {"min-p", .ours = "--min-p"},
    {"s seed", .ours = "--seed"},
    {"r stop reverse-prompt stop-sequences", .ours = "--stop"},
    {"t threads n-threads num-thread", .ours = "--threads"},
    {"sys system-prompt instructions", .ours = "--system"},
    {"f prompt-file", .ours = "--file"},
    {"reasoning reasoning-effort effort thinking no-think", .ours = "--think"},
    {"reasoning-budget thinking-budget budget-tokens", .ours = "--think-budget"},
    {"j jf json-schema-file schema format response-format grammar grammar-file",
     .ours = "--json-schema"},
    {"no-cnv no-conversation", .ours = "--raw"},
    {"prompt-cache slot-save-path", .ours = "--prefix-dir"},
    {"np max-num-seqs", .ours = "--parallel"},
    {"a alias served-model-name", .ours = "--model-id"},
    {"b batch-size", .ours = "--batch"},
    {"memory max-memory ram", .ours = "--budget"},
    {"quantize quantization bits outtype", .ours = "--experts"},
    {"m model hf hf-repo", .advice = "give the model's path or name after the command"},
    {"p prompt", .advice = "give the prompt after the model: weir run MODEL \"PROMPT\""},
    {"i interactive cnv conversation", .advice = "'weir chat MODEL' holds a conversation"},
    {"ngl n-gpu-layers gpu-layers num-gpu", .advice = "weir runs on the CPU"},
    {"mlock no-mmap", .advice = "weir keeps in memory what --budget has room for"},
    {"repeat-penalty repetition-penalty presence-penalty frequency-penalty",
     .advice = "'weir serve' takes repetition_penalty, presence_penalty and frequency_penalty"},
    {0},
};

const synonym slash_synonyms[] = {
    {"? h commands", .ours = "/help"},
    {"q", .ours = "/quit"},
    {"new reset", .ours = "/clear"},
    {"regen regenerate again", .ours = "/retry"},
    {"read attach add", .ours = "/file"},
    {"show info status", .ours = "/stats"},
    {"nothink no-think", .ours = "/think off"},
    {"set", .advice = "there are /system and /think; for the rest, start the chat with flags such "
                      "as --temp, -n and --ctx"},
    {"model", .advice = "/save the conversation, and open it in a chat with the other model"},
    {0},
};

const synonym *find_synonym(const synonym *table, const char *word, size_t length)
{
    for (; length && (*word == '-' || *word == '/'); length--) word++;
    for (; table->theirs; table++) {
        for (const char *each = table->theirs; *each; each += *each == ' ') {
            const size_t n = strcspn(each, " ");
            size_t i = 0;
            while (n == length && i < n && each[i] == (word[i] == '_' ? '-' : word[i])) i++;
            if (i == n) return table;
            each += n;
        }
    }
    return NULL;
}
