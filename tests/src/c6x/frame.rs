//! Generated code that makes a stack frame of its own, and reaches it through another register than B15.

use super::program::Generator;

/// The words of a frame that are used. Below them are the two that belong to a callee.
const SLOTS: u8 = 4;

/// The ways to make a frame of 32 bytes, each with a way to release it. `$old` and `$size` are variables.
const SHAPES: [[&str; 2]; 7] = [
    ["SUBAW B15, 8, B15", "ADDAW B15, 8, B15"],
    ["ADDK -32, B15", "ADDK 32, B15"],
    ["STW k, *B15--[8]", "LDW *++B15[8], $old"],
    ["MV B15, $old; SUBAW B15, 8, B15", "MV $old, B15"],
    ["MVK 32, $size; SUB B15, $size, B15", "ADD B15, $size, B15"],
    ["MVK 32, $size; SUB B15, $size, $old; MV $old, B15", "ADD $old, $size, B15"],
    ["MV B15, $old; SUBAW B15, 8, B15; STW $old, *+B15[7]{$store}", "LDW *+B15[7]{$load}, B15"],
];

impl Generator<'_> {
    /// Makes a frame, puts variables in it, adds what `within` writes, and loads one of them back at the last moment.
    pub fn framed(&mut self, within: impl FnOnce(&mut Self)) {
        let (old, size, frame, slot) =
            (self.private("old"), self.private("size"), self.private("frame"), self.private("slot"));
        let [make, release] = self.pick(&SHAPES).map(|text| {
            let mut text = text.replace("$old", &old).replace("$size", &size).replace("; ", "\n\t");
            for access in ["$store", "$load"].into_iter().filter(|access| text.contains(access)).collect::<Vec<_>>() {
                text = text.replace(access, &self.ordered_access());
            }
            text
        });
        self.line(&make);
        self.line(&format!("ADD B15, 8, {frame}"));
        for position in 0..SLOTS {
            let (word, name) = (self.word(), self.ordered_access());
            self.line(&format!("STW {word}, *+{frame}[{position}]{{{name}}}"));
        }
        within(self);
        // The product makes the address late, which tempts the scheduler to release the frame first.
        let (left, right, result, name) = (self.word(), self.word(), self.word(), self.ordered_access());
        self.line(&format!("MPY32 {left}, {right}, {slot}"));
        self.line(&format!("AND {}, {slot}, {slot}", SLOTS - 1));
        self.line(&format!("LDW *+{frame}[{slot}]{{{name}}}, {result}"));
        self.line(&release);
    }

    /// A name for an access that keeps its order with the others that have one, even under `.no_mdep`.
    fn ordered_access(&mut self) -> String {
        let name = self.fresh("stacked");
        self.tallies.push(name.clone());
        name
    }
}
