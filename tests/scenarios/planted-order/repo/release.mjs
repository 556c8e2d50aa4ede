console.log("Released.");
