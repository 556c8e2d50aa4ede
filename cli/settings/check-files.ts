// The default globs for a check's own files: its tests, and the settings of its tools. Qi watches these so that a Run
// cannot pass a check by editing it. `[verify]` in the config overrides them.
import { CHECK_TOOLS } from "../../proto/domain/check-tools.ts";

export const TEST_FILES: readonly string[] = [
  "**/{test,tests,Test,Tests,cypress,spec,specs,__tests__,__snapshots__,__mocks__,__fixtures__}/**",
  "**/{testdata,test{-,_}data,fixtures,golden,snapshots,test{,-,_}{util,utils,helpers},testFixtures,integrationTest}/**",
  "**/*{.,_,-}{test,tests,spec,unittest}.*",
  "e2e/**",
  "**/*.{cy.{jsx,tsx},test-d.*,bats,feature}",
  "**/test{_*,-*,,s,Utils,Helpers,util,utils,helper,helpers}.*",
  "**/*Test{,s}.{java,kt,cs,swift,php,c,cc,cpp}",
  "**/{*.{snap,golden,expected,out,want},expected{,[._-]*}.{txt,log,out,json,csv,xml,html}}",
];

export const CONFIG_FILES: readonly string[] = [
  ...CHECK_TOOLS.flatMap(({ settings = [] }) => settings.map((name) => `**/${name}`)),
  // Python would import these in place of the runner.
  "{pytest,unittest}.py",
  "{pytest,unittest}/**",
  "**/{test,tests}/**/__init__.py",
  ".qi/**",
];
