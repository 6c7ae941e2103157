//! The grammars that ast-grep has, and those that it lacks.

use std::borrow::Cow;

use ast_grep_core::matcher::PatternBuilder;
use ast_grep_core::tree_sitter::{LanguageExt, StrDoc, TSLanguage};
use ast_grep_core::{Language, Pattern, PatternError};
use ast_grep_language::SupportLang;

/// Perl and CMake use `$` themselves, so their rules name kinds of node and no patterns.
#[derive(Clone, Copy, PartialEq)]
pub enum Grammar {
    BuiltIn(SupportLang),
    Perl,
    Cmake,
}

pub type Node<'r> = ast_grep_core::Node<'r, StrDoc<Grammar>>;

impl Language for Grammar {
    fn pre_process_pattern<'q>(&self, pattern: &'q str) -> Cow<'q, str> {
        match self {
            Self::BuiltIn(language) => language.pre_process_pattern(pattern),
            Self::Perl | Self::Cmake => pattern.into(),
        }
    }

    fn expando_char(&self) -> char {
        match self {
            Self::BuiltIn(language) => language.expando_char(),
            Self::Perl | Self::Cmake => self.meta_var_char(),
        }
    }

    fn kind_to_id(&self, kind: &str) -> u16 {
        self.get_ts_language().id_for_node_kind(kind, true)
    }

    fn field_to_id(&self, field: &str) -> Option<u16> {
        self.get_ts_language().field_id_for_name(field).map(u16::from)
    }

    fn build_pattern(&self, builder: &PatternBuilder) -> Result<Pattern, PatternError> {
        builder.build(|source| StrDoc::try_new(source, *self))
    }
}

impl LanguageExt for Grammar {
    fn get_ts_language(&self) -> TSLanguage {
        match self {
            Self::BuiltIn(language) => language.get_ts_language(),
            Self::Perl => ts_parser_perl::LANGUAGE.into(),
            Self::Cmake => tree_sitter_cmake::LANGUAGE.into(),
        }
    }
}
