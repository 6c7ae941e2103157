// Passes with planted faults. $FAULT names the kind, and $POINT the place in clang's pipeline.
#include <algorithm>
#include <cstdlib>
#include <set>

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/PassPlugin.h"

using namespace llvm;

static bool is(const char *name, StringRef value) {
    const char *found = std::getenv(name);
    return found && value == found;
}

// It follows the order of a few new blocks, as a set of pointers does.
static bool coin() {
    std::set<char *> blocks;
    char *first = new char[40];
    blocks.insert({first, new char[40]});
    return (*blocks.begin() == first) != bool(reinterpret_cast<uintptr_t>(first) >> 12 & 1);
}

static void plant(BasicBlock &block) {
    for (Instruction &instruction : block) {
        auto *call = dyn_cast<CallInst>(&instruction);
        if (!call || !call->getCalledFunction() || call->getCalledFunction()->getName() != "note") continue;
        if (is("FAULT", "use-list")) {
            if (coin()) call->getArgOperand(1)->reverseUseList();
        } else {
            call->setArgOperand(0, ConstantInt::get(call->getArgOperand(0)->getType(), 100 + coin()));
        }
        return;
    }
}

// Its difference is dead code, which a later pass removes.
struct HarmlessPass : PassInfoMixin<HarmlessPass> {
    PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
        Value *one = ConstantInt::get(Type::getInt32Ty(function.getContext()), 1 + coin());
        BinaryOperator::CreateAdd(one, one, "", function.getEntryBlock().getTerminator());
        return PreservedAnalyses::none();
    }
};

struct PlantedPass : PassInfoMixin<PlantedPass> {
    PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
        for (BasicBlock &block : function) plant(block);
        return PreservedAnalyses::none();
    }
};

struct PlantedLoopPass : PassInfoMixin<PlantedLoopPass> {
    PreservedAnalyses run(Loop &loop, LoopAnalysisManager &, LoopStandardAnalysisResults &, LPMUpdater &) {
        for (BasicBlock *block : loop.blocks()) plant(*block);
        return PreservedAnalyses::all();
    }
};

struct PlantedModulePass : PassInfoMixin<PlantedModulePass> {
    PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
        Function &first = *module.begin();
        if (coin()) module.getFunctionList().splice(module.end(), module.getFunctionList(), first.getIterator());
        return PreservedAnalyses::none();
    }
};

// It is deterministic, but takes the first use of a value, as many real passes do.
struct InnocentPass : PassInfoMixin<InnocentPass> {
    PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
        for (Argument &argument : function.args())
            if (auto *call = argument.use_empty() ? nullptr : dyn_cast<CallInst>(*argument.user_begin()))
                call->setArgOperand(0, ConstantInt::get(call->getArgOperand(0)->getType(), 77));
        return PreservedAnalyses::none();
    }
};

static void add(PassBuilder &builder) {
    builder.registerPipelineStartEPCallback([](ModulePassManager &passes, OptimizationLevel) {
        passes.addPass(createModuleToFunctionPassAdaptor(HarmlessPass()));
        if (is("POINT", "start")) passes.addPass(createModuleToFunctionPassAdaptor(PlantedPass()));
    });
    builder.registerLoopOptimizerEndEPCallback([](LoopPassManager &passes, OptimizationLevel) {
        if (is("POINT", "loop")) passes.addPass(PlantedLoopPass());
    });
    builder.registerScalarOptimizerLateEPCallback([](FunctionPassManager &passes, OptimizationLevel) {
        if (is("POINT", "scalar")) passes.addPass(PlantedPass());
    });
    builder.registerVectorizerStartEPCallback([](FunctionPassManager &passes, OptimizationLevel) {
        if (is("POINT", "vectorizer")) passes.addPass(PlantedPass());
    });
    builder.registerOptimizerLastEPCallback([](ModulePassManager &passes, OptimizationLevel) {
        if (is("POINT", "last")) passes.addPass(PlantedModulePass());
        if (is("FAULT", "use-list")) passes.addPass(createModuleToFunctionPassAdaptor(InnocentPass()));
    });
    builder.registerPipelineParsingCallback([](StringRef name, FunctionPassManager &passes, auto) {
        if (name == "planted") passes.addPass(PlantedPass());
        return name == "planted";
    });
}

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() { return {LLVM_PLUGIN_API_VERSION, "planted", "1", add}; }
