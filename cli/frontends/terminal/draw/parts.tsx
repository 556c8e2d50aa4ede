// The parts of the frame that Ink lays out. Their texts are already plain and styled.
import { Box, Text } from "ink";
import type { ReactElement } from "react";

export interface Row {
  id: number;
  lead: string;
  label: string;
  detail: string;
}

/** A label gives way last, and no further than `labelWidth`. */
export function List({ rows, labelWidth }: { rows: Row[]; labelWidth: number }): ReactElement {
  return (
    <Box flexDirection="column">
      {rows.map(({ id, lead, label, detail }) => (
        <Box key={id}>
          <Box flexShrink={0}>
            <Text>{lead}</Text>
          </Box>
          <Box flexShrink={detail ? 0 : 1} width={detail ? labelWidth : undefined} marginRight={detail ? 2 : 0}>
            <Text wrap="truncate">{label}</Text>
          </Box>
          <Text wrap="truncate">{detail}</Text>
        </Box>
      ))}
    </Box>
  );
}

/** The left side gives way first. */
export function Bar({ left, right }: { left: string; right: string }): ReactElement {
  return (
    <Box justifyContent="space-between" paddingLeft={2} columnGap={2}>
      <Text wrap="truncate">{left}</Text>
      <Box flexShrink={0}>
        <Text>{right}</Text>
      </Box>
    </Box>
  );
}
