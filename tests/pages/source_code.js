// The text of the code editors. Each block of 10 lines has indentation, blank lines and consecutive equal lines.
export function buildSourceCode(lineCount) {
  const buildBlock = (index) => `def search_${index}(items, lo=0):
    hi = len(items) - ${index}
    while lo < hi:
        lo += 1
        lo += 1

    total  =  ${index * 100}


    return lo`;
  return Array.from({ length: lineCount / 10 }, (_, index) => buildBlock(index + 1)).join("\n");
}
