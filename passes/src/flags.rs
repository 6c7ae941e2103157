//! The arguments that make each compiler show its work.

use samebits_model::pass::Compiler;

/// It skips no pass, but has each one print its number.
pub const NO_LIMIT: u32 = 999_999_999;

/// A compiler's command line.
#[derive(Clone)]
pub struct CommandLine {
    pub compiler: Compiler,
    pub argv: Vec<String>,
}

impl CommandLine {
    pub fn with(&self, words: &[&str]) -> Self {
        Self { argv: self.argv.iter().cloned().chain(words.iter().map(|word| word.to_string())).collect(), ..*self }
    }

    /// With an option for LLVM itself, which allows each only once.
    pub fn with_llvm(&self, option: &str) -> Self {
        match self.compiler {
            Compiler::Clang | Compiler::ClangFrontEnd => self.with(&["-mllvm", option]),
            Compiler::Opt | Compiler::Llc | Compiler::Gcc => self.with(&[option]),
            Compiler::Linker => self.with(&[&format!("-plugin-opt={option}")]),
            Compiler::Rustc => self.with(&[&format!("-Cllvm-args={option}")]),
        }
    }

    /// On one thread, so that neither dumps nor the numbers of passes mix.
    pub fn limited(&self, limit: u32) -> Self {
        let serial: &[&str] = match self.compiler {
            Compiler::Linker => &["-plugin-opt=jobs=1"],
            Compiler::Rustc => &["-Zno-parallel-backend"],
            _ => &[],
        };
        self.with(serial).with_llvm(&format!("-opt-bisect-limit={limit}"))
    }

    /// Prints the source, with its macros expanded.
    pub fn expanding(&self) -> Option<Self> {
        match self.compiler {
            Compiler::Clang => Some(self.printing(&["-E", "-Qunused-arguments"])),
            Compiler::ClangFrontEnd | Compiler::Gcc => Some(self.printing(&["-E"])),
            Compiler::Rustc => Some(self.without(&["-o"], &[]).with(&["-Zunpretty=expanded"])),
            Compiler::Opt | Compiler::Llc | Compiler::Linker => None,
        }
    }

    /// Prints the IR after the passes, with the order of its use-lists.
    pub fn printing_ir(&self) -> Option<Self> {
        match self.compiler {
            Compiler::Clang => {
                Some(self.printing(&["-S", "-emit-llvm", "-Xclang", "-emit-llvm-uselists", "-Qunused-arguments"]))
            }
            Compiler::ClangFrontEnd => Some(self.printing(&["-emit-llvm", "-emit-llvm-uselists"])),
            Compiler::Opt => Some(self.printing(&["-S", "-preserve-ll-uselistorder"])),
            _ => None,
        }
    }

    /// Prints the IR before any pass.
    pub fn printing_first_ir(&self) -> Option<Self> {
        match self.compiler {
            Compiler::Clang => Some(self.printing_ir()?.with(&["-Xclang", "-disable-llvm-passes"])),
            Compiler::ClangFrontEnd => Some(self.printing_ir()?.with(&["-disable-llvm-passes"])),
            _ => None,
        }
    }

    /// Writes the dumps into this folder, and the order of the passes to the log.
    pub fn dumping_gcc(&self, folder: &str) -> Self {
        let dumps = [
            "-fdump-tree-all",
            "-fdump-ipa-all",
            "-fdump-rtl-all",
            "-fdump-noaddr",
            "-fdump-unnumbered",
            "-fdump-passes",
        ];
        self.without(&["-dumpdir"], &[]).with(&dumps).with(&["-dumpdir", &format!("{folder}/")])
    }

    /// With these words, and with its output on standard output.
    pub fn printing(&self, words: &[&str]) -> Self {
        let actions = ["-emit-obj", "-emit-llvm-bc", "-S", "-preserve-ll-uselistorder"];
        let is_replaced = |action: &&str| !words.is_empty() && (self.compiler != Compiler::Clang || *action == "-S");
        self.without(&["-o"], &Vec::from_iter(actions.into_iter().filter(is_replaced))).with(words).with(&["-o", "-"])
    }

    fn without(&self, with_values: &[&str], alone: &[&str]) -> Self {
        let (mut argv, mut words) = (Vec::new(), self.argv.iter());
        while let Some(word) = words.next() {
            if with_values.contains(&word.as_str()) {
                words.next();
            } else if !alone.contains(&word.as_str())
                && !word.split_once('=').is_some_and(|(name, _)| with_values.contains(&name))
            {
                argv.push(word.clone());
            }
        }
        Self { argv, ..*self }
    }
}
