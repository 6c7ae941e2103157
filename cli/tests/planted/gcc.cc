// A pass with a planted fault, which runs after the pass that $POINT names.
// The order of these headers matters.
#include "gcc-plugin.h"
#include "context.h"
#include "tree.h"
#include "tree-pass.h"
#include "gimple.h"
#include "gimple-iterator.h"
#include "rtl.h"
#include "rtl-iter.h"

int plugin_is_GPL_compatible;

static bool coin() { return reinterpret_cast<uintptr_t>(xmalloc(40)) >> 12 & 1; }

struct tree_fault : gimple_opt_pass {
    tree_fault() : gimple_opt_pass({GIMPLE_PASS, "planted", OPTGROUP_NONE, TV_NONE, 0, 0, 0, 0, 0}, g) {}

    unsigned execute(function *code) override {
        basic_block block;
        FOR_EACH_BB_FN(block, code)
            for (auto at = gsi_start_bb(block); !gsi_end_p(at); gsi_next(&at))
                if (is_gimple_call(gsi_stmt(at)) && gimple_call_num_args(gsi_stmt(at)) == 2)
                    gimple_call_set_arg(gsi_stmt(at), 0, build_int_cst(integer_type_node, 100 + coin()));
        return 0;
    }
};

struct rtl_fault : rtl_opt_pass {
    rtl_fault() : rtl_opt_pass({RTL_PASS, "planted", OPTGROUP_NONE, TV_NONE, 0, 0, 0, 0, 0}, g) {}

    unsigned execute(function *code) override {
        basic_block block;
        rtx_insn *instruction;
        FOR_EACH_BB_FN(block, code)
            FOR_BB_INSNS(block, instruction)
                if (rtx set = single_set(instruction))
                    if (SET_SRC(set) == GEN_INT(41)) SET_SRC(set) = GEN_INT(100 + coin());
        return 0;
    }
};

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *) {
    const char *point = getenv("POINT");
    opt_pass *pass = strcmp(point, "combine") ? static_cast<opt_pass *>(new tree_fault) : new rtl_fault;
    register_pass_info place = {pass, point, 1, PASS_POS_INSERT_AFTER};
    register_callback(plugin->base_name, PLUGIN_PASS_MANAGER_SETUP, nullptr, &place);
    return 0;
}
